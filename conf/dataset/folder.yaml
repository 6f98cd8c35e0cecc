# Your own images, with a folder for each class.
_target_: batchlab.data.image_folder
root: null  # A folder, zip or tar. Its subfolders train, val and test are those parts.
test_root: null  # Test images laid out like root. Without it, dataset.test of root is held out.
trials: null  # A list of the pairs to test on, as paths below test_root, or else below root.
pattern: null  # A glob on the path below the root or split folder, such as '*/*.jpg', or on names if it has no slash.
class_depth: auto  # 1 for class/recording/image, 2 for superclass/class/image.
label_regex: null  # Finds the class in a file's name, in place of the folders.
superclasses: null  # A list with lines of class,superclass. A header with those two words picks the columns.
image_size: 64  # A side, or [height,width].
channels: 3  # 1 for grey.
zoom: 1  # 2 keeps the middle half of each side of a picture.
crop_size: null  # A window of image_size: anywhere for training, and at the centre for scoring.
rotations: false  # Each rotation of a class by 90 degrees is a new class to train on.
flips: false  # The mirror image of each class is a new class to train on.
fit_ink: false  # For dark drawings on white: put the frame around the ink.
