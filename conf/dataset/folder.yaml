# Your own images, with a folder for each class.
_target_: batchlab.data.image_folder
root: null
test_root: null  # Test images laid out like root. Without it, dataset.test of root is held out.
trials: null  # A list of the pairs to test on, as paths below test_root, or else below root.
pattern: null  # A glob that picks files, such as '*/*.jpg'.
class_depth: auto  # 1 for class/recording/image, 2 for superclass/class/image.
superclasses: null  # A CSV file of class,superclass.
image_size: 64  # A side, or [height,width].
channels: 3  # 1 for grey.
